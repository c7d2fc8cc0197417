# How the worker learns its package registries. No host is named here: the package managers are asked.

# Files under the worker's home. Commands get a copy with only the lines that match, and no password in any URL.
files:
  .npmrc: '(@[\w.-]+:)?registry\s*='
  .yarnrc.yml: 'npmRegistryServer:'
  .config/pip/pip.conf: &pip '\[(global|install)\]|(extra[-_])?index[-_]url|trusted[-_]host|\s+https?://'
  .pip/pip.conf: *pip
  .config/uv/uv.toml: '\[|(name|url|default|explicit|index-url)\s*='
  .config/go/env: 'GOPROXY='

# Variables of the worker's. Commands get them, with no password in any URL.
variables:
  - PIP_INDEX_URL
  - PIP_EXTRA_INDEX_URL
  - UV_INDEX
  - UV_INDEX_URL
  - UV_DEFAULT_INDEX
  - UV_EXTRA_INDEX_URL
  - NPM_CONFIG_REGISTRY
  - npm_config_registry
  - YARN_NPM_REGISTRY_SERVER
  - COREPACK_NPM_REGISTRY
  - GOPROXY

# Each is run if it is installed, and the URLs in what `find` captures are registries. An index may keep its files on
# another host, so the page `sample` is fetched from it, and the hosts that this links to count too.
programs:
  - {ask: [python3, -m, pip, install, --help], find: '--index-url <url>.*?\(default (\S+?)\)', sample: pip/}
  - {ask: [python3, -m, pip, config, list], find: 'index-url=(.*)', sample: pip/}
  - {ask: [uv, help, pip, install], find: 'default package index \(by default: <(\S+?)>', sample: pip/}
  - {ask: [npm, config, list, --long], find: '(?m)^(?:@\S+:)?registry = (.*)'}
  - {ask: [yarn, config, get, registry], find: '(.*)'}
  - {ask: [go, env, GOPROXY], find: '(.*)'}
