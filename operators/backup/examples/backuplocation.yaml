# The keys go in the operator's namespace:
#
#   kubectl -n backup-operator create secret generic offsite-s3 \
#     --from-literal=AWS_ACCESS_KEY_ID="$AWS_ACCESS_KEY_ID" \
#     --from-literal=AWS_SECRET_ACCESS_KEY="$AWS_SECRET_ACCESS_KEY"
apiVersion: backup.example.com/v1alpha1
kind: BackupLocation
metadata:
  name: offsite
spec:
  endpoint: https://s3.example.com # Leave it out for Amazon S3.
  region: eu-west-1
  bucket: example-snapshots
  prefix: clusters/prod # One for each cluster that shares the bucket.
  secretName: offsite-s3 # Leave it out to use the operator's own AWS identity.
  namespaceSelector:
    matchLabels:
      environment: prod
