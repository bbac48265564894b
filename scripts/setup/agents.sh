# The coding agents that the tests run, from their makers' npm packages. It takes Linux and npm.

AGENTS=$ROOT/tests/e2e/agents

need_agents() { agents_are_current || exclusively install_pinned_agents; }

agents_are_current() { cmp -s "$AGENTS/package-lock.json" "$TOOLS/agents/.installed"; }

install_pinned_agents() {
    agents_are_current && return 0 # Another script did it while this one waited.
    say "installing tests/e2e/agents/package-lock.json with npm"
    mkdir -p "$TOOLS/agents" && cp "$AGENTS"/package{,-lock}.json "$TOOLS/agents" &&
        install_agents "$TOOLS/agents" ci && cp "$AGENTS/package-lock.json" "$TOOLS/agents/.installed"
}

# install_agents DIRECTORY NPM-ARGUMENT...
install_agents() (
    cd "$1" || exit 1
    npm "${@:2}" --ignore-scripts --include=optional --no-audit --no-fund --no-update-notifier \
        --loglevel=error || die "cannot install the agents; the cause is above.$(proxy_hint)"
    # These put the program in its place, and may run it. An agent calls home, so they get no network.
    for package in @anthropic-ai/claude-code opencode-ai; do
        unshare -rn env -i PATH="$PATH" HOME="$PWD" \
            npm run postinstall --if-present --silent --prefix "node_modules/$package" ||
            die "cannot finish the installation of $package; the cause is above."
    done
)
