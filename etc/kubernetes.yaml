# rnfsd as the server behind a StorageClass of csi-driver-nfs; see containers.md.
# Change the image, the clients, and the size and class of the first volume. Then:
#
#     kubectl apply -f kubernetes.yaml

apiVersion: v1
kind: ConfigMap
metadata:
  name: rnfsd
  namespace: default
data:
  # The nodes mount, so name their network, and the pods' if a node calls from an address there.
  # The driver makes each volume's directory as root. A Service may change the source port.
  exports: |
    /srv/export  10.0.0.0/8(rw,no_root_squash,insecure)
  # NFSv4 needs one port, and no rpcbind.
  rnfsd.conf: |
    exports = "/etc/rnfsd/exports";
    v3 = false;
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: rnfsd-data
  namespace: default
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 100Gi
---
# The key that signs file handles, and the records of clients. Keep it for as long as the data.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: rnfsd-state
  namespace: default
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rnfsd
  namespace: default
spec:
  replicas: 1
  # Only one server at a time may have the state directory.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app: rnfsd
  template:
    metadata:
      labels:
        app: rnfsd
    spec:
      automountServiceAccountToken: false
      containers:
        - name: rnfsd
          image: localhost/rnfsd:latest
          imagePullPolicy: IfNotPresent
          args: [--config, /etc/rnfsd/rnfsd.conf]
          ports:
            - name: nfs
              containerPort: 2049
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN, DAC_OVERRIDE, FOWNER, FSETID, SETGID, SETUID]
          # The control socket opens last. A hung disk can delay a start by a minute.
          startupProbe:
            exec:
              command: [rnfsctl, status]
            periodSeconds: 2
            failureThreshold: 60
          # A real NFS call. It succeeds during the grace period, when clients must get through.
          readinessProbe:
            exec:
              command: [rnfsctl, ping, 127.0.0.1, --proto, tcp]
            timeoutSeconds: 5
          livenessProbe:
            exec:
              command: [rnfsctl, ping, 127.0.0.1, --proto, tcp]
            timeoutSeconds: 10
            periodSeconds: 20
          volumeMounts:
            - { name: data, mountPath: /srv/export }
            - { name: state, mountPath: /var/lib/rnfsd }
            - { name: config, mountPath: /etc/rnfsd }
            - { name: run, mountPath: /run/rnfsd }
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: rnfsd-data
        - name: state
          persistentVolumeClaim:
            claimName: rnfsd-state
        - name: config
          configMap:
            name: rnfsd
        - name: run
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: rnfsd
  namespace: default
spec:
  selector:
    app: rnfsd
  ports:
    - name: nfs
      port: 2049
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: rnfsd
provisioner: nfs.csi.k8s.io
parameters:
  server: rnfsd.default.svc.cluster.local
  share: /srv/export
mountOptions: [nfsvers=4.2]
