import { findProgram } from '../../sandbox/programs.ts';

const PACKAGES = { helm: 'kubernetes-helm' };

/** The path of a program from conda-forge. If it cannot be had, the test is skipped. */
export async function fetched(test, name) {
  const program = await findProgram(name, PACKAGES[name]).catch((error) =>
    console.log(`      skipped: ${error.message}`),
  );
  return program ?? test.skip();
}
