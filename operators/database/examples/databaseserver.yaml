# On the server, as a superuser:
#   createuser --createdb --createrole --pwprompt tenant_admin
# In the cluster, with that password in a file:
#   kubectl -n database-operator create secret generic postgres-admin \
#     --from-literal=username=tenant_admin --from-file=password=./password.txt
apiVersion: database.example.com/v1alpha1
kind: DatabaseServer
metadata:
  name: production
spec:
  host: postgres.example.com
  port: 5432
  sslMode: verify-full
  # For a private authority:
  # caBundle: |
  #   -----BEGIN CERTIFICATE-----
  #   ...
  secretName: postgres-admin
  namespaceSelector:
    matchLabels:
      environment: production
