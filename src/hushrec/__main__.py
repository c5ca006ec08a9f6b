from hushrec.cli.main import main

main()
