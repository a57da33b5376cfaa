from crossnn.cli import main

main()
