from halo_cli.case.model import in_case as in_case
