from cutaway.cli.main import main

main()
