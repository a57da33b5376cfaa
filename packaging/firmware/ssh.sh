#!/bin/sh
# Wired networking by DHCP, and SSH by key alone. dropbear makes the host key at the first login.
case $1 in
start)
    for path in /sys/class/net/e*; do
        ip link set "${path##*/}" up && udhcpc -i "${path##*/}" -s "$0" -f >/dev/null 2>&1 &
    done
    dropbear -R -s
    ;;
# udhcpc calls this script with the lease in its environment.
bound | renew)
    ip address replace "$ip/$mask" dev "$interface"
    [ -z "$router" ] || ip route replace default via "${router%% *}"
    ;;
esac
