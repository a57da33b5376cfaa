# A model's releases. Given: $home, its folder.
#
#     current -> releases/ID      one rename of this link changes the model
#     releases/ID/previous        the ID to roll back to, which is written before that rename

# Sets $current and $previous, to nothing where there is no such release.
look() {
    current= previous=
    [ -L "$home/current" ] && [ -d "$home/current" ] || return 0
    current=$(readlink "$home/current")
    current=${current##*/}
    { read -r previous <"$home/current/previous"; } 2>/dev/null
    [ "$previous" ] && [ -d "$home/releases/$previous" ] || previous=
}

show() {
    look
    printf '%s %s\n' "${current:--}" "${previous:--}"
}

# Makes files outlast a power cut. Older versions of sync take no names.
settle() {
    supervised sync "$@" 2>/dev/null || supervised sync
}

# switch ID FILE...
switch() {
    release=$1
    shift
    look
    if [ -e "$home/current" ] && [ ! -L "$home/current" ]; then
        echo "$home/current is in the way, and crossnn did not write it."
        return 1
    fi
    cd "$home/releases/$release" || return
    for file; do
        [ -f "$file" ] || { echo "Another deployment removed $file meanwhile. Try again."; return 1; }
    done
    [ "$release" != "$current" ] || return 0
    printf '%s\n' "$current" >previous || return
    settle previous . .. * */* || return
    # Only some versions of mv can replace a link to a folder by name, but all can move one in beside it.
    cd "$home" && rm -rf .next && mkdir .next && ln -s "releases/$release" .next/current || return
    mv -f .next/current . && rmdir .next && settle .
}

prune() {
    look
    for old in "$home"/releases/????????????????; do
        case ${old##*/} in
        *[!0-9a-f]* | "$current" | "$previous") ;;
        *) rm -rf "$old" ;;
        esac
    done
}

roll_back() {
    look
    [ "$previous" ] || { echo "$home holds no earlier release."; return 1; }
    switch "$previous"
}
