from tokenloom.cli import main

raise SystemExit(main())
