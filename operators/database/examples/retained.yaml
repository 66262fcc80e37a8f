# For data that matters. Deleting this object keeps the database, and applying it again in the
# same namespace takes the database back, with a new password.
apiVersion: database.example.com/v1alpha1
kind: Database
metadata:
  name: ledger
spec:
  server: default
  name: ledger
  deletionPolicy: Retain
  adopt: true
