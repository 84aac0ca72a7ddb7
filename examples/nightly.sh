#!/bin/sh
# Builds a job for cron, which mails whatever is printed: a good night prints nothing.
# See examples/crontab.
job=${1:?usage: nightly.sh JOB.toml}

for wait in 300 1800 give-up; do
  shardmill build --job "$job" --keep 7 --quiet
  status=$?
  case $status in
    0) exit 0 ;;                 # published, or nothing had changed
    3 | 137 | 143) ;;            # disk, storage, lock, or killed: the same command resumes
    1) echo "The data failed a check. The last version is still in place." >&2; exit 1 ;;
    *) exit "$status" ;;         # wrong usage, a bug or Ctrl-C: a retry will not help
  esac
  [ "$wait" = give-up ] || sleep "$wait"
done
exit "$status"
