from mmvis.cli import main

raise SystemExit(main())
