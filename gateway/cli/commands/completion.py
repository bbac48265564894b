"""`gateway completion`.

click's own completion starts Python for each Tab. These scripts hold their whole table instead.
"""

from collections import defaultdict

import click

# `_gateway_follow` sets its caller's `place` and `flag`, and fails within a sandbox's own command.
_BASH_AND_ZSH = r"""_gateway_offers() {
    case $1 in
%s
    *) return 1 ;;
    esac
}

_gateway_follow() {
    local word
    for word in "$@"; do
        if [[ -n $flag ]]; then
            flag=
        elif [[ $word == -- ]]; then
            continue
        elif [[ $word == -* ]]; then
            [[ $word != - ]] && _gateway_offers "$place $word" && flag=" $word"
        elif _gateway_offers "$place $word"; then
            place+=" $word"
        elif _gateway_offers "$place" && [[ $offers == @programs ]]; then
            return 1
        fi
    done
    return 0
}

"""

_BASH = r"""_gateway() {
    local IFS=$' \t\n' line=${COMP_LINE:0:COMP_POINT} place=gateway flag= typed= word offers words
    # COMP_WORDS is also split at = and :
    read -ra words <<<"$line"
    if [[ $line != *[[:space:]] ]]; then
        typed=${words[${#words[@]} - 1]}
        unset 'words[${#words[@]} - 1]'
    fi
    COMPREPLY=()
    if ! _gateway_follow "${words[@]:1}"; then
        compopt -o default
        return
    fi
    if [[ ! $flag && $typed == --*=* ]]; then
        flag=" ${typed%%%%=*}" typed=${typed#*=}
    elif [[ ! $flag && $typed == -* ]]; then
        flag=" -"
    fi
    if [[ $flag && $typed == *=* ]]; then
        flag+=" ${typed%%%%=*}=" typed=${typed#*=}
    fi
    _gateway_offers "$place$flag" || return 0
    case $offers in
    @files) compopt -o default ;;
    @directories) compopt -o dirnames ;;
    @programs) compopt -o default && mapfile -t COMPREPLY < <(compgen -c -- "$typed") ;;
    @text) ;;
    *)
        for word in $offers; do
            [[ $word != "$typed"* ]] || COMPREPLY+=("$word")
        done
        [[ ${COMPREPLY[0]-} != *[=.] ]] || compopt -o nospace
        ;;
    esac
}

complete -F _gateway gateway"""

_ZSH = r"""_gateway() {
    local place=gateway flag= offers
    if ! _gateway_follow "${(@)words[2,CURRENT-1]}"; then
        _files
        return
    fi
    if [[ -z $flag && $PREFIX == --*=* ]]; then
        flag=" ${PREFIX%%%%=*}"
        compset -P 1 '*='
    elif [[ -z $flag && $PREFIX == -* ]]; then
        flag=" -"
    fi
    if [[ -n $flag && $PREFIX == *=* ]]; then
        flag+=" ${PREFIX%%%%=*}="
        compset -P 1 '*='
    fi
    _gateway_offers "$place$flag" || return 1
    case $offers in
    @files) _files ;;
    @directories) _files -/ ;;
    @programs) _command_names -e ;;
    @text) return 1 ;;
    *)
        local -a all=(${=offers})
        local missed=1
        compadd -S '' -- ${(M)all:#*[=.]} && missed=0
        compadd -- ${all:#*[=.]} && missed=0
        return missed
        ;;
    esac
}

if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
    _gateway "$@"
else
    compdef _gateway gateway
fi"""

_FISH = r"""function __gateway_offers
    switch $argv[1]
%s
    case '*'
        return 1
    end
end

function __gateway
    set -l place gateway
    set -l flag ''
    set -l before ''
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -e words[1]
    for word in $words
        if test -n "$flag"
            set flag ''
        else if contains -- $word - --
            continue
        else if string match -q -- '-*' $word
            __gateway_offers "$place $word" >/dev/null; and set flag " $word"
        else if __gateway_offers "$place $word" >/dev/null
            set place "$place $word"
        else if contains -- @programs (__gateway_offers $place)
            __fish_complete_path "$typed"
            return
        end
    end
    if test -z "$flag"; and set -l parts (string match -r -- '^(--[^=]*)=(.*)' "$typed")
        set flag " $parts[2]"
        set before "$parts[2]="
        set typed "$parts[3]"
    else if test -z "$flag"; and string match -q -- '-*' "$typed"
        set flag ' -'
    end
    if test -n "$flag"; and set -l parts (string match -r -- '^[^=]*=' "$typed")
        set flag "$flag $parts[1]"
        set before "$before$parts[1]"
    end
    set -l offers (__gateway_offers "$place$flag")
    switch "$offers"
    case @files
        set offers (__fish_complete_path "$typed")
    case @directories
        set offers (__fish_complete_directories "$typed")
    case @programs
        set offers (__fish_complete_command)
    case @text
        return
    end
    printf '%%s\n' $before$offers
end

complete --command gateway --no-files --arguments '(__gateway)'"""

_CASE = "    {places}) offers='{offers}' ;;"
# By shell: its script, one entry of the table, and what stands between an entry's places.
_SHELLS = {
    "bash": (_BASH_AND_ZSH + _BASH, _CASE, " | "),
    "zsh": ("#compdef gateway\n\n" + _BASH_AND_ZSH + _ZSH, _CASE, " | "),
    "fish": (_FISH, "    case {places}\n        printf '%s\\n' {offers}", " "),
}


@click.command(short_help="Print a Tab completion script for bash, zsh or fish.")
@click.argument("shell", type=click.Choice(list(_SHELLS), case_sensitive=False))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a script that makes Tab complete commands, flags, files and fields.

    Save it where your shell looks, in a directory that you may have to make, and again after an
    upgrade. zsh's must be in $fpath.

    \b
    Examples:
      gateway completion bash > ~/.local/share/bash-completion/completions/gateway
      gateway completion zsh > ~/.zfunc/_gateway
      gateway completion fish > ~/.config/fish/completions/gateway.fish
    """
    from gateway.cli.commands.completion_table import table

    script, entry, between = _SHELLS[shell]
    alike = defaultdict(list)
    for place, offers in table(ctx.find_root().command):
        alike[" ".join(offers)].append(f"'{place}'")
    entries = (
        entry.format(places=between.join(places), offers=words) for words, places in alike.items()
    )
    click.echo(script % "\n".join(entries))
