import assert from 'node:assert/strict';
import { generateKeyPairSync, verify } from 'node:crypto';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { objectUrlOf } from '../../../functions/jobs/contract/buckets.ts';
import { regionOf } from '../../../functions/jobs/import/s3.ts';
import { freePorts } from '../../../sandbox/control-plane.ts';
import { startDaemon } from '../../../sandbox/daemon.ts';
import { fetched } from '../../support/fetched.js';
import { forwarding, ranged } from '../../support/ranges.js';
import { selfSigned } from '../../support/servers.js';
import { eventually } from '../../support/wait.js';
import { assertImported, assertRefused, assertSucceeded, createSite, MIB, need, sampleDisk, tarOf } from './harness.js';

const raw = sampleDisk();

describe('importing from a bucket', () => {
  let site;
  before(() => (site = createSite()));
  after(() => site.close());

  it('reads addresses as CDI does', () => {
    const addresses = [
      ['s3', 's3://minio.test:9000/b/a+b (1).img', 'https://minio.test:9000/b/a%2Bb%20%281%29.img'],
      ['s3', 'http://minio.test/b/a%20b?versionId=1', 'http://minio.test/b/a%20b?versionId=1'],
      ['gcs', 'gs://b/a/50% #1?.img', 'https://storage.googleapis.com/b/a/50%25%20%231%3F.img'],
      ['gcs', 'https://storage.cloud.google.com/b/a', 'https://storage.googleapis.com/b/a'],
      ...['s3://b', 'ftp://a/b/c', 'https://a/b/%'].map((url) => ['s3', url, undefined]),
      ...['gs://b', 'gs://b/', 'gs://b/../c/d'].map((url) => ['gcs', url, undefined]),
    ];
    for (const [kind, given, url] of addresses) assert.equal(objectUrlOf(kind, given)?.href, url);
    const regions = {
      'b.s3.eu-west-1.amazonaws.com': 'eu-west-1',
      's3-eu-west-1.amazonaws.com': 'eu-west-1',
      's3.dualstack.cn-north-1.amazonaws.com.cn': 'cn-north-1',
      'b.s3.amazonaws.com': 'us-east-1',
      's3.fr-par.scw.cloud': 'fr-par',
      'nyc3.digitaloceanspaces.com': 'nyc3',
      '10.0.0.1': 'us-east-1',
    };
    for (const [host, region] of Object.entries(regions)) assert.equal(regionOf(host), region);
  });

  describe("of rclone's S3 server", () => {
    const KEY = 'images/a b+é(1).img';
    const login = { accessKeyId: 'reflex\n', secretKey: 'hunter2/+=\n' };
    let daemon, origin;
    before(async function () {
      const rclone = await fetched(this, 'rclone');
      const root = site.folder({ [`bucket/${KEY}`]: raw, 'bucket/files.tar': await tarOf({ name: 'a', data: 'x' }) });
      const address = `127.0.0.1:${(await freePorts(1))[0]}`;
      const flags = [
        '--addr',
        address,
        '--auth-key',
        'reflex,hunter2/+=',
        '--config',
        '',
        '--cache-dir',
        site.directory(),
      ];
      daemon = startDaemon(rclone, ['serve', 's3', root, ...flags], join(site.directory(), 'log'));
      origin = `http://${address}`;
      await eventually(() => fetch(origin));
    });
    after(() => daemon?.stop());
    const get = (url, objects = { login }, request = {}) =>
      site.run({ source: { kind: 's3', url, secretRef: 'login' }, ...request }, { objects });

    it('signs for any key, and gives a disk or an archive', async () => {
      assertImported(await get(`${origin}/bucket/${KEY}`), raw);
      assertSucceeded(await get(`${origin}/bucket/files.tar`, { login }, { contentType: 'archive' }));
    });

    it('names what the server refused, and shows no secret', async () => {
      const wrong = await get(`${origin}/bucket/${KEY}`, { login: { ...login, secretKey: 'hunter3' } });
      assertRefused(wrong, 'DownloadFailed', /403 Forbidden \(SignatureDoesNotMatch\)/);
      assert.doesNotMatch(wrong.log, /hunter/);
      assertRefused(await get(`${origin}/bucket/none`), 'DownloadFailed', /404 Not Found \(NoSuchKey\)/);
    });

    it('resumes over TLS with a private CA, and signs for the region that the server names', async function () {
      need(this, 'openssl');
      const [tls, forward, ranges] = [selfSigned(), forwarding(origin, { cutAfter: MIB }), []];
      const front = await site.serve(
        (request, response) => {
          if (!request.headers.authorization.includes('/mars-1/s3/')) {
            return response
              .writeHead(400)
              .end('<Error><Code>AuthorizationHeaderMalformed</Code><Region>mars-1</Region>');
          }
          ranges.push(request.headers.range);
          forward(request, response);
        },
        { tls },
      );
      const source = {
        kind: 's3',
        url: `s3://${new URL(front).host}/bucket/${KEY}`,
        secretRef: 'login',
        certConfigMap: 'ca',
      };
      assertImported(await site.run({ source }, { objects: { login, ca: { 'ca.pem': tls.cert } } }), raw);
      assert.ok(ranges.filter(Boolean).length >= 3);
    });
  });

  describe('of Cloud Storage', () => {
    const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
    const stored = gzipSync(raw);

    /** As Google's pages "Using OAuth 2.0 for Server to Server Applications" and "Transcoding of gzip-compressed files" have it. */
    async function startGoogle({ key = publicKey, seconds = 3600, isPublic = false } = {}) {
      const tokens = [];
      const tokenUri = await site.serve(async (request, response) => {
        const form = new URLSearchParams(await text(request));
        const [header, claims, signature] = form.get('assertion').split('.');
        const [{ alg }, { iss, aud, scope, iat, exp }] = [header, claims].map((part) =>
          JSON.parse(Buffer.from(part, 'base64url')),
        );
        const isValid = [
          request.method === 'POST' && request.headers['content-type'] === 'application/x-www-form-urlencoded',
          form.get('grant_type') === 'urn:ietf:params:oauth:grant-type:jwt-bearer',
          alg === 'RS256' &&
            verify('sha256', Buffer.from(`${header}.${claims}`), key, Buffer.from(signature, 'base64url')),
          iss === 'importer@project.test' && aud === tokenUri && scope.endsWith('/auth/devstorage.read_only'),
          Math.abs(iat - Date.now() / 1000) < 60 && exp > iat && exp - iat <= 3600,
        ].every(Boolean);
        if (!isValid) return response.writeHead(400).end('{"error":"invalid_grant"}');
        tokens.push(`hunter${tokens.length}`);
        response.end(JSON.stringify({ access_token: tokens.at(-1), expires_in: seconds, token_type: 'Bearer' }));
      });
      const object = ranged(stored, { headers: { 'content-encoding': 'gzip' }, cutAfter: 100_000 });
      const endpoint = await site.serve((request, response) => {
        if (!isPublic && request.headers.authorization !== `Bearer ${tokens.at(-1)}`) {
          return response.writeHead(403).end('<Error><Code>AccessDenied</Code></Error>');
        }
        if (request.headers['accept-encoding'] === 'gzip') object(request, response);
        else response.write(raw.subarray(0, MIB), () => response.destroy());
      });
      const account = {
        type: 'service_account',
        client_email: 'importer@project.test',
        private_key: privateKey.export({ type: 'pkcs8', format: 'pem' }),
        token_uri: tokenUri,
      };
      const get = (secretRef, file = `\uFEFF${JSON.stringify(account, null, 2)}\r\n`) =>
        site.run(
          { source: { kind: 'gcs', url: `${endpoint}/a.img`, secretRef } },
          { objects: { key: { 'credentials.json': file } } },
        );
      return { tokens, get };
    }

    it("trades a service account's key for a token, and for another when that runs out", async () => {
      const [lasting, brief] = [await startGoogle(), await startGoogle({ seconds: 0 })];
      for (const run of [await lasting.get('key'), await brief.get('key')]) {
        assertImported(run, raw);
        assert.doesNotMatch(run.log, /hunter|PRIVATE/);
      }
      assert.deepEqual([lasting.tokens.length, brief.tokens.length > 1], [1, true]);
    });

    it('needs no Secret for a public object, and names each refusal', async () => {
      assertImported(await (await startGoogle({ isPublic: true })).get(), raw);
      const { get } = await startGoogle({ key: generateKeyPairSync('rsa', { modulusLength: 1024 }).publicKey });
      assertRefused(await get(), 'DownloadFailed', /403 Forbidden \(AccessDenied\)/);
      assertRefused(await get('key'), 'InvalidCredentials', /400 Bad Request \(invalid_grant\)/);
      assertRefused(
        await get('key', '{"type":"authorized_user"}'),
        'InvalidCredentials',
        /credentials.json.*service account/,
      );
    });
  });
});
