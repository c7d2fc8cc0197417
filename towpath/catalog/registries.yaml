# How the worker learns its package registries. No host is named here: the package managers are asked.

# Files under the worker's home, or where their `variable` points. Commands get a copy with only the lines or keys that
# `keep` matches, and no password in any URL. In a nested file, it is matched against the keys' path.
files:
  .npmrc: {format: lines, variable: NPM_CONFIG_USERCONFIG, keep: '\s*(@[\w.-]+:)?registry\s*=.*'}
  .yarnrc: {format: lines, keep: '"?(@[\w.-]+:)?registry"?\s.*'}
  .yarnrc.yml: {format: yaml, keep: '(npmScopes/[^/]+/)?npmRegistryServer'}
  .config/pip/pip.conf:
    format: ini
    variable: PIP_CONFIG_FILE
    keep: &pip '\w+/((extra[-_])?index[-_]url|trusted[-_]host)'
  .pip/pip.conf: {format: ini, keep: *pip}
  .config/uv/uv.toml:
    format: toml
    variable: UV_CONFIG_FILE
    keep: '(pip/)?(extra-)?index-url|index/(name|url|default|explicit)'
  .config/go/env: {format: lines, keep: 'GOPROXY=.*'}

# Settings inside the system's folders and the toolchains on PATH. If one holds a credential, commands see a copy without it.
in_toolchains:
  roots: [/, /usr, /usr/local]
  inner: [versions/*, versions/node/*, installs/*/*, envs/*]
  names: [pip.conf, etc/pip.conf, etc/xdg/pip/pip.conf, uv.toml, etc/uv/uv.toml, etc/npmrc, .npmrc, npmrc,
          lib/node_modules/npm/npmrc, etc/yarnrc, .yarnrc, .condarc, condarc, .mambarc, etc/conda/.condarc, go.env,
          .pypirc, .netrc]
  secret_line: '(?i)^[^=]*(_auth|token|password|secret)\w*"?\s*[=: ](?!/)'

# Files for a command's home while it has the proxy. Maven reads no variable for that, but its launcher runs this.
for_the_proxy:
  .mavenrc: |
    if [ -n "$HTTPS_PROXY" ] && [ ! -e "$HOME/.m2/settings.xml" ]; then
      towpath_login=${HTTPS_PROXY%@*} towpath_settings=$HOME/.towpath-maven.xml
      {
        echo '<settings><proxies>'
        for towpath_kind in http https; do
          echo "<proxy><id>$towpath_kind</id><protocol>$towpath_kind</protocol><host>127.0.0.1</host>"
          echo "<port>${HTTPS_PROXY##*:}</port><username>towpath</username><password>${towpath_login##*:}</password>"
          echo '<nonProxyHosts>localhost|127.0.0.1</nonProxyHosts></proxy>'
        done
        echo '</proxies></settings>'
      } > "$towpath_settings"
      case " $* " in *" -s "* | *" --settings"*) ;; *) set -- -s "$towpath_settings" "$@" ;; esac
    fi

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
