#!/bin/sh
# Usage: start-catalog.sh FOLDER [POSTGRES_OPTION]...
set -eu
cd "$1"
shift

# Made aside and then renamed, so that an interrupted start leaves no half-made database.
if [ ! -d data ]; then
    rm -rf unfinished
    initdb --pgdata=unfinished --username=corevault --pwfile=password --auth=scram-sha-256 \
        --encoding=UTF8 --locale=C --no-instructions
    echo 'host all corevault all scram-sha-256' > unfinished/pg_hba.conf
    sync unfinished/pg_hba.conf
    mv unfinished data
    sync .
fi
exec postgres -D data "$@"
