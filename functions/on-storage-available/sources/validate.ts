/** What CDI checks in a webhook. Its own CRDs say none of it, so the pass must. */
import type { ClaimSpec, DataVolumeSpec } from '../views.ts';

const CLONE_FIELDS = ['source.pvc', 'source.snapshot', 'sourceRef'];
const CHECKSUM = /^(md5:[0-9a-f]{32}|sha1:[0-9a-f]{40}|sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$/i;
const ACCESS_MODES = ['ReadWriteOnce', 'ReadWriteMany', 'ReadOnlyMany', 'ReadWriteOncePod'];
const OBJECT_NAME = /^(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;

type Rule = readonly [isBroken: unknown, fault: string];
type Sources = NonNullable<DataVolumeSpec['source']>;

/** The first fault, with its field named. It never quotes a URL, which may hold a token. */
export function faultIn(spec: DataVolumeSpec, sourceFields: readonly string[]): string | undefined {
  const { pvc, storage, source = {}, contentType } = spec;
  const isClone = sourceFields.some((field) => CLONE_FIELDS.includes(field));
  const rules: Rule[] = [
    [
      sourceFields.length !== 1,
      'give exactly one of spec.source (with one source in it), spec.sourceRef, and a dataSource or dataSourceRef in the claim',
    ],
    [pvc ? storage : !storage && !isClone, 'give exactly one of spec.pvc and spec.storage'],
    [pvc && pvc.accessModes?.length !== 1, 'spec.pvc.accessModes must hold exactly one access mode'],
    [
      contentType === 'archive' && (source.registry ?? source.blank),
      'spec.contentType cannot be archive for a registry or blank source',
    ],
    ...claimRules(pvc ? 'spec.pvc' : 'spec.storage', pvc ?? storage),
    ...nameRules('spec', { priorityClassName: spec.priorityClassName, serviceAccountName: spec.serviceAccountName }),
    ...(source.http ? httpRules(source.http) : []),
    ...(source.registry ? registryRules(source.registry) : []),
    [
      spec.checkpoints?.length && !source.vddk && !source.imageio,
      'spec.checkpoints: multi-stage imports are not supported',
    ],
  ];
  return rules.find(([isBroken]) => isBroken)?.[1];
}

function claimRules(field: string, { accessModes = [], volumeMode, storageClassName }: ClaimSpec = {}): Rule[] {
  const volumeModes = ['Filesystem', 'Block', ...(field === 'spec.storage' ? ['FromStorageProfile'] : [])];
  return [
    [
      accessModes.some((mode) => !ACCESS_MODES.includes(mode)),
      `${field}.accessModes must be among ${ACCESS_MODES.join(', ')}`,
    ],
    [volumeMode !== undefined && !volumeModes.includes(volumeMode), `${field}.volumeMode must be Filesystem or Block`],
    ...nameRules(field, { storageClassName }),
  ];
}

/** Otherwise the DataVolume would wait for an object that cannot be made. */
function nameRules(parent: string, fields: Readonly<Record<string, string | readonly string[] | undefined>>): Rule[] {
  return Object.entries(fields).map(([field, names = []]) => [
    [names].flat().some((name) => name !== '' && !OBJECT_NAME.test(name)),
    `${parent}.${field} is not a valid name: use lower-case letters, digits, - and .`,
  ]);
}

function httpRules(http: NonNullable<Sources['http']>): Rule[] {
  const { url = '', checksum, secretRef, certConfigMap, secretExtraHeaders } = http;
  return [
    ...nameRules('spec.source.http', { secretRef, certConfigMap, secretExtraHeaders }),
    [!/^https?:$/.test(URL.parse(url)?.protocol ?? ''), 'spec.source.http.url must be an http:// or https:// address'],
    [
      checksum && !CHECKSUM.test(checksum.trim()),
      'spec.source.http.checksum must be md5, sha1, sha256 or sha512, a colon, and the hex digest',
    ],
  ];
}

function registryRules(registry: NonNullable<Sources['registry']>): Rule[] {
  const { url, imageStream, pullMethod = 'pod', secretRef, certConfigMap } = registry;
  const field = 'spec.source.registry';
  return [
    ...nameRules(field, { secretRef, certConfigMap }),
    [!url === !imageStream, `${field} needs exactly one of url and imageStream`],
    [url?.startsWith('oci-archive:'), `${field}.url: oci-archive is not supported; push the image to a registry`],
    [url && !/^docker:\/\/\S+$/.test(url.trim()), `${field}.url must be docker:// and the name of an image`],
    // Under node pull, the kubelet would quote it in its complaint.
    [url && /^docker:\/\/[^/]*@[^/]*\//.test(url.trim()), `${field}.url must hold no login; use secretRef`],
    [!['', 'pod', 'node'].includes(pullMethod), `${field}.pullMethod must be pod or node`],
    [imageStream && pullMethod !== 'node', `${field}.imageStream needs pullMethod node`],
  ];
}
