# Generated from deploy/chart by "make generate". The CRDs are in crds/.
apiVersion: v1
kind: Namespace
metadata: {name: rayprism}
---
# Source: rayprism/templates/operator.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rayprism
  namespace: rayprism
  labels:
    app.kubernetes.io/name: rayprism
    app.kubernetes.io/instance: rayprism
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: rayprism
      app.kubernetes.io/instance: rayprism

---
# Source: rayprism/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rayprism
  namespace: rayprism
  labels:
    app.kubernetes.io/name: rayprism
    app.kubernetes.io/instance: rayprism
---
# Source: rayprism/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rayprism.rayprism
rules:
  - {apiGroups: [rayprism.dev], resources: [submissionmodes], verbs: [get, list, watch]}
  - {apiGroups: [rayprism.dev], resources: [submissionmodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  # To notice a KubeRay that runs in another namespace.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [ray-operator-leader], verbs: [list]}
  - {apiGroups: [ray.io], resources: [rayjobs], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [ray.io], resources: [rayclusters], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [ray.io], resources: [rayjobs/status, rayclusters/status], verbs: [patch]}
  - {apiGroups: [ray.io], resources: [rayjobs/finalizers, rayclusters/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [pods, services, configmaps], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  # Token auth.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create]}
  # The autoscaler's account. The operator can grant only what it has itself.
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get, list, watch, create]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [get, list, watch, create]}
  - {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
  # enableIngress.
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [route.openshift.io], resources: [routes], verbs: [get, list, watch, create]}
---
# Source: rayprism/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rayprism.rayprism.edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [ray.io], resources: [rayjobs, rayclusters], verbs: [create, update, patch, delete, deletecollection]}
---
# Source: rayprism/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rayprism.rayprism.view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [ray.io], resources: [rayjobs, rayclusters], verbs: [get, list, watch]}

---
# Source: rayprism/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rayprism.rayprism
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rayprism.rayprism}
subjects:
  - {kind: ServiceAccount, name: rayprism, namespace: rayprism}
---
# Source: rayprism/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rayprism
  namespace: rayprism
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [ray-operator-leader], verbs: [get, patch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
---
# Source: rayprism/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rayprism
  namespace: rayprism
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rayprism}
subjects:
  - {kind: ServiceAccount, name: rayprism, namespace: rayprism}
---
# Source: rayprism/templates/operator.yaml
apiVersion: v1
kind: Service
metadata:
  name: rayprism
  namespace: rayprism
  labels:
    app.kubernetes.io/name: rayprism
    app.kubernetes.io/instance: rayprism
spec:
  selector:
    app.kubernetes.io/name: rayprism
    app.kubernetes.io/instance: rayprism
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
# Source: rayprism/templates/operator.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rayprism
  namespace: rayprism
  labels:
    app.kubernetes.io/name: rayprism
    app.kubernetes.io/instance: rayprism
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: rayprism
      app.kubernetes.io/instance: rayprism
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rayprism
        app.kubernetes.io/instance: rayprism
    spec:
      serviceAccountName: rayprism
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: rayprism
              app.kubernetes.io/instance: rayprism
      containers:
        - name: operator
          image: rayprism:0.1.0
          imagePullPolicy: IfNotPresent
          args:
            - operator
          env:
            - {name: RAYPRISM_CACHE, value: /tmp/cache}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8082}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 3
            timeoutSeconds: 3
          resources: {"limits":{"memory":"1Gi"},"requests":{"cpu":"50m","memory":"64Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
