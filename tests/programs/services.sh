# shellcheck shell=sh
# For cases that work on a running process.
services='' scratch=$(mktemp -d)

family() { for each; do
    echo "$each"
    # shellcheck disable=SC2046
    family $(pgrep -P "$each")
done; }

# shellcheck disable=SC2046,SC2086
trap 'kill $(family $services) 2>/dev/null || :; wait; rm -r "$scratch"' EXIT

# serve COMMAND...: starts it, and sets $pid to the first line that it prints.
serve() {
    mkfifo "$scratch/ready"
    "$@" >"$scratch/ready" &
    read -r pid <"$scratch/ready"
    rm "$scratch/ready"
    services="$services $pid"
}

# grow PID: has a `service` start a thread and a child, and sets $child.
grow() {
    old=$(pgrep -cP "$1") || :
    kill -USR1 "$1"
    until [ "$(pgrep -cP "$1")" -gt "$old" ]; do sleep 0.05; done
    # shellcheck disable=SC2034
    child=$(pgrep -nP "$1")
}

# masks PID...: how many of their threads have each mask, as in `3x0-1 1x1`.
masks() {
    for each; do cat /proc/"$each"/task/*/status 2>/dev/null || :; done |
        awk '/^Cpus_allowed_list/ { print $2 }' | LC_ALL=C sort | uniq -c | awk '{ print $1 "x" $2 }' | paste -sd' '
}

# finding CAUSE ARG...: doctor's finding with that cause, as JSON.
finding() {
    cause=$1
    shift
    # In a pipe, jq's start would take a good part of a small quota while doctor takes its sample.
    diagnosis=$(tamer doctor --json "$@") || [ $? = 1 ]
    printf %s "$diagnosis" | jq -c --arg cause "$cause" 'first(.findings[] | select(.cause == $cause))'
}

# verdict CAUSE ARG...: whether doctor has that cause as a `problem`, as a `note` or not at all.
verdict() { finding "$@" | jq -sr 'if . == [] then "clear" elif .[0].problem then "problem" else "note" end'; }

# follow PATTERN CAUSE ARG...: pastes the finding's first command that matches, with $COMMAND and $IMAGE filled in.
follow() {
    pattern=$1
    shift
    pasted=$(finding "$@" | jq -r --arg pattern "$pattern" 'first(.commands[] | select(test($pattern)))')
    [ "$pasted" ] || { echo "doctor gives no command that matches $pattern for $1" >&2 && return 1; }
    eval "$(printf %s "$pasted" | sed -E 's/ (COMMAND|IMAGE)\b/ $\1/g')"
}
