# The package managers that tests/e2e/clients/node pins, in .tools/node-clients. It takes npm.

NODE_CLIENTS=$TOOLS/node-clients

need_node_clients() { node_clients_are_current || exclusively install_node_clients; }

node_clients_are_current() {
    cmp -s "$ROOT/tests/e2e/clients/node/package-lock.json" "$NODE_CLIENTS/.installed"
}

install_node_clients() {
    node_clients_are_current && return 0 # Another script did it while this one waited.
    say "installing tests/e2e/clients/node/package-lock.json with npm"
    mkdir -p "$NODE_CLIENTS" && cd "$NODE_CLIENTS" || return 1
    # Three of them have a command named yarn, so the tests run each by its path.
    cp "$ROOT"/tests/e2e/clients/node/package{,-lock}.json . &&
        npm ci --ignore-scripts --no-bin-links --no-audit --no-fund --no-update-notifier --loglevel=error ||
        die "cannot install pnpm, Yarn and Corepack; the cause is above.$(proxy_hint)"
    cp package-lock.json .installed
}
