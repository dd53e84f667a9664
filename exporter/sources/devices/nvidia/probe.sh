# Reads one node with nvidia-smi. It follows ../probe.sh, and probe.py sets these and parses the sections:
#   smi      the program          fields   the columns to ask for
#   extras   which of: minors instances processes cgroups buffers

format=--format=csv,noheader,nounits
ask() { run "$smi" "$@"; }
uuids() { printf '%s\n' "$1" | grep -v MIG- | grep -o 'GPU-[0-9A-Za-z-]*'; }

# One field that the driver does not know fails the whole query, and is named in quotes.
while ask --query-gpu="$fields" $format; [ $status = 2 ]; do
    refused=${out#*Field \"}
    refused=${refused%%\"*}
    case $fields, in *,"$refused",*) ;; *) break ;; esac
    echo "@@refused $refused"
    fields=$fields,
    fields=${fields%%,"$refused",*},${fields#*,"$refused",}
    fields=${fields%,}
done
section gpus "$fields"
cards=$out

case $cards in
*GPU-*) ;;
*"device handle"* | *"is lost"*)
    # One lost card can stop the whole query, while the list still has the others.
    ask -L
    section list
    cards=
    for uuid in $(uuids "$out"); do
        ask --query-gpu="$fields" $format -i "$uuid"
        section gpus "$fields"
        cards="$cards $out"
    done
    ;;
*) exit ;;
esac

processes() {
    ask --query-compute-apps=gpu_uuid,pid,used_gpu_memory $format "$@"
    section processes "$2"
    [ -z "$out" ] || cgroups $(printf '%s\n' "$out" | while IFS=', ' read -r _ pid _; do echo "$pid"; done)
}
if wanted processes; then
    processes
    case $status in 0 | 14) ;; *) for uuid in $(uuids "$cards"); do processes -i "$uuid"; done ;; esac
fi
if wanted instances; then
    case $cards in *Enabled*) ask -L; section list ;; esac
fi
if wanted buffers; then
    ask -q -d UTILIZATION
    section buffers
fi

if wanted minors; then
    out=$(grep -HsE '^(GPU UUID|Device Minor):' "$driver"/gpus/*/information)
    section minors
fi
