"""Clients write and read on the compose file's cluster, run as local processes, while servers are killed.

Exits with 1 if a call failed, or if an acknowledged image reads back wrong or not at all.
"""

import argparse
import sys

from tests.deploy.cluster import Cluster
from tests.deploy.outage import REPLICAS, VICTIMS, run_outage


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--clients", type=int, default=32)
    options = parser.parse_args()

    with Cluster() as cluster:
        cluster.up(**REPLICAS)
        outcome = run_outage(cluster, cluster.new_token(), clients=options.clients, seconds=options.seconds)

    print(f"{options.clients} clients for {options.seconds:g} s; killed one each of {', '.join(VICTIMS)}")
    for title, found in (
        ("writes acknowledged", outcome.acknowledged),
        ("  of them on four stores", outcome.degraded),
        ("right reads meanwhile", outcome.reads),
        ("calls that failed", outcome.errors),
        ("images read wrong", outcome.wrong),
        ("images lost", outcome.lost),
    ):
        print(f"{title:<26}{len(found):>7,}")
    for message in sorted({*outcome.errors, *outcome.lost})[:10]:
        print(message, file=sys.stderr)
    sys.exit(bool(outcome.errors or outcome.wrong or outcome.lost))


if __name__ == "__main__":
    main()
