"""The former place of names that are in halo_cli.case.items."""

from halo_cli.case.items import check_fields as check_fields
from halo_cli.case.items import judged_fields as judged_fields
