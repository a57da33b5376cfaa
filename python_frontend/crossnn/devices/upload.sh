# Receives a file. Given: $file, its $mode, and the $digest that $tool must print for it.

folder=${file%/*}
part=$folder/.part.$token

matches() {
    set -- $("$tool" <"$1")
    [ "$1" = "$digest" ]
}

# Says whether the file is there already, and marks it as used.
look() {
    if [ -f "$file" ] && matches "$file"; then
        touch "$folder" 2>/dev/null
        printf present
    fi
}

refuse() {
    while [ ! -d "$folder" ] && [ "$folder" != "${folder%/*}" ]; do folder=${folder%/*}; done
    set -- $(df -Pk "${folder:-/}" 2>/dev/null | tail -n 1)
    echo "It is on the mount $6, which has $4 KiB free. Make room there, or choose another folder."
    exit 1
}

receive() {
    defer 'rm -f "$part"'
    mkdir -p "$folder" || refuse
    if ! supervised cat >"$part"; then
        rm -f "$part"
        refuse
    fi
    if ! matches "$part"; then
        echo "The file arrived damaged: its checksum differs. Try again."
        exit 1
    fi
    chmod "$mode" "$part" && mv -f "$part" "$file"
}
