spec:
  bucket: ${NAME}-renamed
