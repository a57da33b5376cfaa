# A lock between all the users of a board. Each claim is a file named for its process and that process's birth, and
# counts only while it lives: so a crash leaves nothing to clear, and nobody needs the right to delete another user's file.

# Succeeds, and sets $rival, if another live process has a claim that matches.
has_rival() {
    for rival in "$claims".$1.*; do
        [ "$rival" != "$mine" ] && [ -e "$rival" ] || continue
        owner=${rival%.*}
        read_process "${owner##*.}" && [ "$birth" = "${rival##*.}" ] && return 0
        rm -f "$rival" 2>/dev/null
    done
    return 1
}

wait_for_rival() {
    if [ "$patience" -le 0 ]; then
        set -- $(ls -l "$rival")
        echo "Process ${owner##*.} of the user $3 is using it."
        return 1
    fi
    # The pauses differ, so that two who met do not meet again.
    pause=$((1 + ($$ + patience) % 2))
    patience=$((patience - pause))
    supervised sleep "$pause"
}

# claim NAME alone|shared
claim() {
    for claims in /tmp /data/local/tmp /dev/shm /var/tmp ""; do [ -w "$claims" ] && break; done
    [ "$claims" ] || return 0
    claims=$claims/.crossnn-claim-$1
    read_process $$
    mine=$claims.$2.$$.$birth
    patience=$((seconds / 2))
    defer 'rm -f "$mine"'
    # Of two who each announce themselves and then look, at least one sees the other.
    while true 2>/dev/null >"$mine"; has_rival alone; do
        rm -f "$mine"
        wait_for_rival || return
    done
    while [ "$2" = alone ] && has_rival shared; do wait_for_rival || return; done
    return 0
}
