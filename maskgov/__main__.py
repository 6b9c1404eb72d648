from maskgov.cli import main

main()
