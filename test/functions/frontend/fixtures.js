import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import { Api } from '../../../adapters/kubernetes/api.ts';
import { silentLog } from '../../../adapters/runtime/log.ts';
import { rightsOfFrontend } from '../../../deploy/manifests/accounts.ts';
import { startFrontend } from '../../../functions/frontend/index.ts';
import onSnapshotReady from '../../../functions/on-snapshot-ready/index.ts';
import fn from '../../../functions/on-storage-available/index.ts';
import { startLocalFrontend } from '../../../sandbox/frontend.ts';
import { API_SERVICE } from '../../support/cdi.js';
import { eventually } from '../../support/wait.js';
import { use } from '../../support/world.js';
import { Volumes } from '../on-storage-available/fixtures.js';

export const STALL_SECONDS = 3;

export const useWorld = () => use(new Fronted());

/** The storage functions behind a frontend. Uploads go to a second replica, which has only its own rights. */
class Fronted extends Volumes {
  async start(options, suite) {
    await super.start(options, suite);
    await this.host(onSnapshotReady);
    const {
      cluster,
      settings: { systemNamespace },
    } = this;
    const shared = { log: silentLog, systemNamespace, sink: this.urlOf(fn), functions: [fn.name] };
    this.frontend = await startLocalFrontend({ ...shared, api: cluster.api });
    this.afterAll(() => this.frontend.stop());
    await this.frontend.register([fn]);

    const api = new Api({
      kubeconfig: await cluster.account(systemNamespace, 'frontend', rightsOfFrontend(systemNamespace)),
    });
    this.replica = await startFrontend({ ...shared, api, ports: { api: 0, upload: 0 }, stallSeconds: STALL_SECONDS });
    this.afterAll(() => this.replica.stop().then(() => api.close()));
    await this.until(API_SERVICE, ({ status }) => status.conditions?.[0]?.status === 'True');
    await eventually(() => cluster.api.discover('upload.cdi.kubevirt.io/v1beta1'));
  }

  async tokenFor({ metadata: { namespace, name } }, asker = this.tenant) {
    const asked = {
      apiVersion: 'upload.cdi.kubevirt.io/v1beta1',
      kind: 'UploadTokenRequest',
      metadata: { namespace },
      spec: { pvcName: name },
    };
    return (await asker.create(asked)).status.token;
  }

  /** A DataVolume that is ready for its upload, and a token for it. */
  async awaiting(options) {
    const volume = await this.phase(await this.importing({ upload: {} }, options), 'UploadReady');
    return { volume, token: await this.tokenFor(volume) };
  }

  /** A request that the caller writes to. Its `answer` is the status and the text. */
  open(token, { path = '/v1beta1/upload', url = this.replica.uploadUrl, headers } = {}) {
    const options = {
      method: 'POST',
      agent: false,
      ca: this.frontend.ca,
      headers: { authorization: `Bearer ${token}`, ...headers },
    };
    const sending = request(url + path, options);
    sending.answer = new Promise((resolve) => {
      sending.on('response', async (response) => resolve(`${response.statusCode} ${await text(response)}`));
      sending.on('error', (error) => resolve(error.message));
    });
    return sending;
  }

  send(token, body, options) {
    return this.open(token, options).end(body).answer;
  }
}
