from halo_cli.judge.difference import agreement as agreement
