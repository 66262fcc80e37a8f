{{ include "operator.all" . }}
