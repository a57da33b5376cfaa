# Comes before every script that runs on a device. POSIX only: this may be dash, BusyBox's ash or Android's mksh.
# Given: $token, which frames the output; $seconds, the time limit; and $uploading, set if standard input carries a file.

job= listener= clock= undo=

# Runs a command that may take long. Unlike one in the foreground, it does not hold back the traps below.
supervised() {
    "$@" <&"$source" &
    job=$!
    wait "$job" 2>/dev/null
    set -- $?
    job=
    return "$1"
}

# Runs a command when the script ends, for whatever reason. The last one added runs first.
defer() {
    undo="$1
$undo"
}

# Each second, tells the host that the device is alive.
tick() {
    printf '\000'
}

finish() {
    status=$?
    trap '' HUP INT PIPE TERM USR1
    {
        kill -9 $job $listener
        kill $clock
        eval "$undo"
        wait
    } 2>/dev/null
    printf '\n%s %d\n' "$token" "$status" >&5
}

start() {
    exec 2>&1 3<&0 4</dev/null 5>&1
    trap finish EXIT
    trap 'exit 129' HUP INT PIPE TERM
    trap 'exit 124' USR1
    ulimit -c 0
    printf '%s\n' "$token"
    if [ "$uploading" ]; then
        source=3
    else
        # The host sends nothing more, so this returns only once it has gone.
        source=4
        (read -r _ <&3; kill -HUP $$) 2>/dev/null &
        listener=$!
    fi
    (
        trap '[ "$nap" ] && kill -9 "$!"; wait; exit' TERM
        nap=
        while [ "$seconds" -gt 0 ]; do
            nap=yes
            sleep 1 &
            wait "$!"
            nap=
            # The listener goes first when the script ends, in case the signal came before the trap was set.
            kill -0 $$ $listener || exit
            tick
            seconds=$((seconds - 1))
        done
        kill -USR1 $$
    ) 2>/dev/null &
    clock=$!
}
