from halo_cli.commands.main import main

main(prog_name="halo")
