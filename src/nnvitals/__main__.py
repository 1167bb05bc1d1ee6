from nnvitals.cli import main

main(prog_name="nnvitals")
