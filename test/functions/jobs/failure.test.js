import assert from 'node:assert/strict';
import { explain } from '../../../functions/jobs/failure.ts';

describe('a Job that may not open its volume', () => {
  const messageFor = (path) => explain(Object.assign(new Error('denied'), { code: 'EACCES', path })).message;

  it("names the container runtime's setting for a device, and not for a file", () => {
    assert.match(messageFor('/dev/volume'), /may not write.*device_ownership_from_security_context/);
    assert.match(messageFor('/volume/disk.img'), /may not write to its volumes \(denied\)$/);
  });
});
