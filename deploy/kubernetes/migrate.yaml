# Before each release's workers: kubectl create -f migrate.yaml
apiVersion: batch/v1
kind: Job
metadata: {generateName: towpath-migrate-}
spec:
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001}
      containers:
        - name: migrate
          image: towpath-worker
          args: [migrate]
          envFrom:
            - secretRef: {name: towpath}
