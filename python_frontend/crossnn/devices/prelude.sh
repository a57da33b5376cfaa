# Comes before every script that runs on a device. POSIX only: this may be dash, BusyBox's ash or Android's mksh.
# Given: $token, which frames the output; $seconds, the time limit; and $uploading, set if standard input carries a file.
#
# A process's number may be given to a stranger once it has ended. So a signal goes only to a process that the kernel
# has just named as the sender's own child or parent, and only the two functions below send any.

myself=$$ job= listener= clock= undo=

# Sets $process, $parent and $birth for a process's number, or for "self". Fails if there is none, or it has ended.
read_process() {
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return
    set -- "${stat%% *}" ${stat##*) }
    process=$1 parent=$3 birth=${21}
    [ "$2" != Z ]
}

# signal_child SIGNAL PROCESS
signal_child() {
    [ "$2" ] && read_process "$2" && [ "$parent" = "$myself" ] && kill -s "$1" "$2"
}

# For the script's two helpers. Fails if the script has ended.
signal_script() {
    read_process self && [ "$parent" = $$ ] && kill -s "$1" $$
}

# Runs a command that may take long. Unlike one in the foreground, it does not hold back the traps below.
supervised() {
    job=starting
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
    [ "$job" = starting ] && job=$!
    {
        signal_child KILL "$job"
        signal_child KILL "$listener"
        signal_child TERM "$clock"
        eval "$undo"
        wait
    } 2>/dev/null
    printf '\n%s %d\n' "$token" "$status" >&5
}

keep_time() {
    read_process self
    myself=$process
    trap 'signal_child KILL "$!"; wait; exit' PIPE TERM
    while [ "$seconds" -gt 0 ]; do
        sleep 1 &
        wait "$!"
        # In case the script was killed outright, or was started with TERM ignored.
        signal_script 0 && { [ -z "$listener" ] || read_process "$listener"; } || exit
        tick
        seconds=$((seconds - 1))
    done
    signal_script USR1
}

start() {
    exec 2>&1 3<&0 4</dev/null 5>&1
    if [ ! "/proc/$$" -ef /proc/self ]; then
        echo "Its /proc is not mounted."
        exit 1
    fi
    if [ "$uploading" ]; then
        source=3
    else
        # The host sends nothing more, so this returns only once it has gone.
        source=4
        { read -r _ <&3; signal_script HUP; } 2>/dev/null &
        listener=$!
    fi
    keep_time 2>/dev/null &
    clock=$!
    # Only now, since a helper that inherited these would lose a signal that came as it started.
    trap finish EXIT
    trap 'exit 129' HUP INT PIPE
    trap 'exit 143' TERM
    trap 'exit 124' USR1
    ulimit -c 0
    printf '%s\n' "$token"
}
