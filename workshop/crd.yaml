apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ledgers.workshop.example.com
spec:
  group: workshop.example.com
  scope: Namespaced
  names: {kind: Ledger, plural: ledgers}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              # A cleanup could not find what an earlier spec had named.
              x-kubernetes-validations: [{rule: self == oldSelf, message: spec is immutable}]
              properties:
                reader: {type: string, description: "Exercise 5: another namespace to tell."}
                table: {type: string, description: "Exercise 11: the table's name."}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
