# Adds tamer to each new pod in a namespace with the label tamer=observe or tamer=enabled. A pod's own label wins, and
# tamer=disabled exempts it. Replace TAMER-IMAGE below with tamer's image in your registry.
#
# An init container copies the library into a volume, and /etc/ld.so.preload names it. That leaves every LD_PRELOAD as
# it is, including an image's own, which no policy can see. musl (Alpine) does not read that file: the label
# tamer-musl=enabled sets LD_PRELOAD too.
#
# From Kubernetes 1.36 the API's version is also v1.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: tamer
spec:
  # A pod that this policy can't handle starts without tamer.
  failurePolicy: Ignore
  # Webhooks come after it, and one may change a container's resources, as the Vertical Pod Autoscaler does.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: runs-on-linux
      expression: >-
        object.spec.?os.?name.orValue('linux') == 'linux' &&
        object.spec.?nodeSelector[?'kubernetes.io/os'].orValue('linux') == 'linux'
    - name: is-not-a-static-pod
      expression: "!object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue()"
  variables:
    - name: image
      expression: "'TAMER-IMAGE'"
    - name: isNew
      expression: >-
        !object.spec.?volumes.orValue([]).exists(volume, volume.name in ['tamer', 'tamer-preload']) &&
        !(object.spec.?initContainers.orValue([]) + object.spec.containers).exists(it, it.name == 'tamer')
    # The place of the init container, if this policy has added one already, or -1.
    - name: added
      expression: >-
        object.metadata.?annotations[?'tamer-preload'].hasValue() ?
          object.spec.?initContainers.orValue([]).map(it, string(it.name)).indexOf('tamer') : -1
    - name: observes
      expression: >-
        object.metadata.?labels[?'tamer'].or(namespaceObject.metadata.?labels[?'tamer']).orValue('') == 'observe'
    - name: reachesMusl
      expression: >-
        object.metadata.?labels[?'tamer-musl'].or(namespaceObject.metadata.?labels[?'tamer-musl']).orValue('') ==
        'enabled'
    # The init container runs as a user that the pod is already allowed.
    - name: user
      expression: >-
        object.spec.containers[0].?securityContext.?runAsUser.or(object.spec.?securityContext.?runAsUser).orValue(65532)
    # Each container with its path in the pod, but for those with a mount of their own in the way of ours.
    - name: containers
      expression: >-
        (object.spec.?initContainers.orValue([]).transformList(i, it,
          {'path': dyn('/spec/initContainers/' + string(i)), 'spec': dyn(it)}) +
        object.spec.containers.transformList(i, it, {'path': dyn('/spec/containers/' + string(i)), 'spec': dyn(it)})
        ).filter(it, !it.spec.?volumeMounts.orValue([]).exists(mount,
          mount.mountPath.matches('^/(etc|etc/ld[.]so[.]preload|[.]tamer)/?$')))
    # The same, each with the names of its variables and the place of LD_PRELOAD among them, or -1.
    - name: environments
      expression: >-
        variables.containers.map(it, {'path': it.path, 'entries': it.spec.?env.orValue([]),
          'hasEnvFrom': dyn(has(it.spec.envFrom)),
          'names': dyn(it.spec.?env.orValue([]).map(entry, string(entry.name))),
          'preload': dyn(it.spec.?env.orValue([]).map(entry, string(entry.name)).lastIndexOf('LD_PRELOAD'))})
  # It is one patch, so that a pod gets all of it or none. The init container asks for what the first container does. It
  # runs alone, so the pod's requests, its quality of service class and its use of a quota stay as they were.
  # A variable in `env` would override a TAMER_MODE from `envFrom`, which no policy can see.
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !variables.isNew ?
            [variables.added].map(place, place >= 0, JSONPatch{op: 'copy', from: '/spec/containers/0/resources',
              path: '/spec/initContainers/' + string(place) + '/resources'}) :
          variables.containers.map(it, !has(it.spec.volumeMounts),
            JSONPatch{op: 'add', path: it.path + '/volumeMounts', value: []}) +
          variables.containers.map(it, JSONPatch{op: 'add', path: it.path + '/volumeMounts/-',
            value: Object.spec.containers.volumeMounts{name: 'tamer', mountPath: '/.tamer', readOnly: true}}) +
          variables.containers.map(it, JSONPatch{op: 'add', path: it.path + '/volumeMounts/-',
            value: Object.spec.containers.volumeMounts{
              name: 'tamer-preload', mountPath: '/etc/ld.so.preload', subPath: 'ld.so.preload', readOnly: true}}) +
          variables.containers.map(it, !has(it.spec.env), JSONPatch{op: 'add', path: it.path + '/env', value: []}) +
          variables.environments.map(it, variables.observes && !('TAMER_MODE' in it.names),
            JSONPatch{op: 'add', path: it.path + '/env/-',
              value: {'name': bool(it.hasEnvFrom) ? 'TAMER_DEFAULT_MODE' : 'TAMER_MODE', 'value': 'observe'}}) +
          variables.environments.map(it, variables.reachesMusl && it.preload < 0,
            JSONPatch{op: 'add', path: it.path + '/env/-', value: {'name': 'LD_PRELOAD', 'value': '/.tamer/libtamer.so'}}) +
          variables.environments.map(it, variables.reachesMusl && it.preload >= 0 && has(it.entries[it.preload].value),
            JSONPatch{op: 'replace', path: it.path + '/env/' + string(it.preload) + '/value',
              value: '/.tamer/libtamer.so:' + it.entries[it.preload].value}) +
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) +
          (has(object.spec.volumes) ? [] : [JSONPatch{op: 'add', path: '/spec/volumes', value: []}]) +
          (has(object.spec.initContainers) ? [] : [JSONPatch{op: 'add', path: '/spec/initContainers', value: []}]) +
          [
            JSONPatch{op: 'add', path: '/metadata/annotations/tamer-preload', value: '/.tamer/libtamer.so'},
            JSONPatch{op: 'add', path: '/spec/volumes/-', value: Object.spec.volumes{
              name: 'tamer', emptyDir: Object.spec.volumes.emptyDir{medium: 'Memory'}}},
            JSONPatch{op: 'add', path: '/spec/volumes/-', value: {
              'name': dyn('tamer-preload'),
              'downwardAPI': dyn({'items': [{
                'path': dyn('ld.so.preload'),
                'fieldRef': dyn({'fieldPath': "metadata.annotations['tamer-preload']"})}]})}},
            JSONPatch{op: 'add', path: '/spec/initContainers/0', value: {
              'name': dyn('tamer'),
              'image': dyn(variables.image),
              'command': dyn(['/tamer', 'lib', '--copy-to', '/.tamer']),
              'volumeMounts': dyn([{'name': 'tamer', 'mountPath': '/.tamer'}]),
              'securityContext': dyn({
                'runAsUser': dyn(variables.user),
                'runAsNonRoot': dyn(variables.user != 0),
                'allowPrivilegeEscalation': dyn(false),
                'readOnlyRootFilesystem': dyn(true),
                'capabilities': dyn({'drop': ['ALL']}),
                'seccompProfile': dyn({'type': 'RuntimeDefault'})})}},
            JSONPatch{op: 'copy', from: '/spec/containers/0/resources', path: '/spec/initContainers/0/resources'}
          ]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: tamer
spec:
  policyName: tamer
  matchResources:
    namespaceSelector:
      matchExpressions: [{key: tamer, operator: In, values: [observe, enabled]}]
    objectSelector:
      matchExpressions: [{key: tamer, operator: NotIn, values: [disabled]}]
