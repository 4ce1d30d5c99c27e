# shellcheck shell=bash
# Bash completion for rnfsd and rnfsctl. Commands and options come from each program's --help.

_rnfsd() {
	local current=$2 previous=$3 levels='error warning info debug' words
	case $previous in
	--log-level | log-level) words=$levels ;;
	--proto) words='rdma tcp udp' ;;
	--config | --exports | --state-dir | --socket) return ;;
	*)
		if [[ $current == -* ]]; then
			words=$("$1" --help | grep -Eo -- '--[a-z-]+')
		elif [[ ${1##*/} == rnfsctl ]] && ((COMP_CWORD == 1)); then
			words=$("$1" --help | sed -En 's/^  ([a-z-]+).*/\1/p')
		fi
		;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "${words-}" -- "$current")
}

complete -o default -F _rnfsd rnfsd rnfsctl
