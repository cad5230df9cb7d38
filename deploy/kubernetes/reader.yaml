# Holds the volume open for `kubectl cp`, which can't reach into a pod that has finished.
# Give it your image: docs/hosts.md shows how.
apiVersion: v1
kind: Pod
metadata:
  name: bitlogit-reader
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: bitlogit
      image: registry.example/bitlogit:0.2.0
      command: [sleep, "600"]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: runs, mountPath: /runs, readOnly: true}
  volumes:
    - name: runs
      persistentVolumeClaim: {claimName: bitlogit-runs}
