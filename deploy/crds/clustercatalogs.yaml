# For clusters without OLM v1. It takes the same objects as OLM's own definition, which can replace it at any time.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clustercatalogs.olm.operatorframework.io
spec:
  group: olm.operatorframework.io
  scope: Cluster
  names:
    kind: ClusterCatalog
    listKind: ClusterCatalogList
    plural: clustercatalogs
    singular: clustercatalog
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: LastUnpacked, type: date, jsonPath: .status.lastUnpacked }
        - { name: Serving, type: string, jsonPath: '.status.conditions[?(@.type=="Serving")].status' }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: An operator catalog that is pulled from an image and served over HTTP.
          type: object
          required: [metadata, spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [source]
              properties:
                availabilityMode:
                  description: Unavailable takes the content off the server and keeps the object.
                  type: string
                  enum: [Available, Unavailable]
                  default: Available
                priority:
                  description: Clients prefer the catalog with the higher number when several offer a package.
                  type: integer
                  format: int32
                  minimum: -2147483648
                  maximum: 2147483647
                  default: 0
                source:
                  description: Where the catalog comes from.
                  type: object
                  required: [type]
                  x-kubernetes-validations:
                    - rule: has(self.image)
                      message: a source of type Image needs image
                  properties:
                    type: { type: string, enum: [Image] }
                    image:
                      type: object
                      required: [ref]
                      x-kubernetes-validations:
                        - rule: "!(has(self.pollIntervalMinutes) && self.ref.contains('@'))"
                          message: a digest never changes, so pollIntervalMinutes needs a ref with a tag
                      properties:
                        pollIntervalMinutes:
                          description: How often to look for a new digest behind the tag. Without it, never.
                          type: integer
                          minimum: 1
                        ref:
                          description: The image, as host[:port]/path:tag or host[:port]/path@digest.
                          type: string
                          maxLength: 1000
                          x-kubernetes-validations:
                            - rule: self.matches('^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?(:[0-9]+)?(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)+([:@]|$)')
                              message: must start with a registry host and a lower-case path, as in quay.io/team/catalog
                            - rule: self.matches('/[^/:@]+(:\\w[\\w.-]{0,126}|(:\\w[\\w.-]{0,126})?@[A-Za-z][A-Za-z0-9_+.-]*:[0-9A-Fa-f]{32,})$')
                              message: must end with a tag of up to 127 characters (:v1) or a digest of 32 or more hex digits (@sha256:...)
            status:
              type: object
              properties:
                conditions:
                  description: Serving says whether content can be fetched, and Progressing how the last attempt went.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: { type: string, maxLength: 316 }
                      status: { type: string, enum: ['True', 'False', Unknown] }
                      reason: { type: string, minLength: 1, maxLength: 1024 }
                      message: { type: string, maxLength: 32768 }
                      lastTransitionTime: { type: string, format: date-time }
                      observedGeneration: { type: integer, format: int64, minimum: 0 }
                lastUnpacked:
                  description: When the digest that is served was first unpacked.
                  type: string
                  format: date-time
                resolvedSource:
                  description: The exact image that is served.
                  type: object
                  required: [type, image]
                  properties:
                    type: { type: string, enum: [Image] }
                    image:
                      type: object
                      required: [ref]
                      properties:
                        ref:
                          type: string
                          maxLength: 1000
                          x-kubernetes-validations:
                            - rule: self.matches('^[^/@]+/[^@]+@[A-Za-z][A-Za-z0-9_+.-]*:[0-9A-Fa-f]{32,}$')
                              message: must be a repository and a digest
                urls:
                  type: object
                  required: [base]
                  properties:
                    base:
                      description: The content is at api/v1/all and api/v1/metas under this address.
                      type: string
                      maxLength: 525
                      x-kubernetes-validations:
                        - rule: isURL(self) && url(self).getScheme() in ['http', 'https']
                          message: must be an http or https URL
