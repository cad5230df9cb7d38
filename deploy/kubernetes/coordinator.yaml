apiVersion: v1
kind: Service
metadata:
  name: bitlogit-coordinator
spec:
  selector: {app.kubernetes.io/name: bitlogit, app.kubernetes.io/component: coordinator}
  ports:
    - {name: grpc, port: 7450, targetPort: grpc}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: bitlogit-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi} # the journal holds every message: about rows × bits / 8 bytes
---
# A pod that has failed is replaced, and the new one resumes from the journal on the volume.
apiVersion: batch/v1
kind: Job
metadata:
  name: bitlogit-coordinator
spec:
  backoffLimit: 6
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - action: Ignore # an eviction is nobody's fault
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      - action: FailJob # bad input, or no convergence: another try would end alike
        onExitCodes: {operator: In, values: [2, 3]}
  template:
    metadata:
      labels: {app.kubernetes.io/name: bitlogit, app.kubernetes.io/component: coordinator}
    spec:
      restartPolicy: Never
      containers:
        - name: bitlogit
          image: bitlogit
          args:
            - coordinator
            - --workers=4 # kustomization.yaml sets this one, and needs it in this place
            - --listen=0.0.0.0:7450
            - --advertise=bitlogit-coordinator:7450
            - --runs=/runs
            - --invite=/tmp/invite
            - --design=class-conditional
            - --dim=28
            - --rows=1000000
            - --bits=8
          ports:
            - {name: grpc, containerPort: 7450}
          readinessProbe: # not the gRPC probe, which can't speak TLS
            tcpSocket: {port: grpc}
            periodSeconds: 2
          resources:
            requests: {cpu: 500m, memory: 256Mi}
          volumeMounts:
            - {name: runs, mountPath: /runs}
      volumes:
        - name: runs
          persistentVolumeClaim: {claimName: bitlogit-runs}
