#!/bin/bash
# Every file in cases/ through `rnfsd --check`, as written and as other editors would save it.
# shellcheck disable=SC2317 # the functions are called through `check`
#
# Run: cell check host asan
. tests/harness/machine.sh

mkdir -p /srv/nfs/{backup,build#7,data,données,home,media/disk2,projects,pub,scratch,team,team\ share}
ln -s projects /srv/nfs/current
touch /srv/nfs/disk.img
cat >>/etc/hosts <<-EOF
	192.0.2.11 alder.example.com alder
	192.0.2.12 birch.example.com birch
	198.51.100.21 cedar.lab.example.com cedar
	2001:db8::31 damson.example.com damson
EOF

# section FILE NAME
section() {
	awk -v name="[$2]" '/^\[[a-z]+\]$/ { on = $0 == name; next } on' "$1"
}

# loads_as CASE FILTER...
loads_as() {
	local expected=$1.expected status=0 pattern
	rm -rf /etc/exports.d
	[[ ! -d $1.d ]] || cp -r "$1.d" /etc/exports.d
	"${@:2}" <"$1.exports" >/etc/exports

	rnfsd --check >"$scratch/table" 2>"$log" || status=$?
	cat "$log"
	same "$status" "$(section "$expected" exit)"
	diff <(section "$expected" table) <(sed '/^#/d' "$scratch/table" | tr -s ' ')
	[[ $(section "$expected" messages) || ! -s $log ]]
	same "$(grep -cv '^rnfsd: \(error\|warning\): ' "$log")" 0
	while IFS= read -r pattern; do
		logged "$pattern"
	done < <(section "$expected" messages)
}

as_notepad_saves() {
	printf '\xef\xbb\xbf'
	sed 's/\r$//; s/$/\r/'
}

with_stray_blanks() {
	sed '1s/^\xef\xbb\xbf//; s/\r$//; s/^/ \t/; /\\$/!s/$/ \t/'
	printf '\n\n \n'
}

loads_in_other_forms() {
	loads_as "$1" as_notepad_saves
	loads_as "$1" with_stray_blanks
}

for file in tests/exports/cases/*.exports; do
	name=${file%.exports}
	check "${name##*/}" loads_as "$name" cat
	check "${name##*/}, with CRLF, a BOM or blanks" loads_in_other_forms "$name"
done
done_testing
