// js-yaml's CommonJS build parses over twice as fast as its ES module on Node 20. The module makes the parser's state
// by object spread, which gives it a new hidden class on every call.
import yaml = require('js-yaml');
export = yaml;
