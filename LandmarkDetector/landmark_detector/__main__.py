from landmark_detector.cli import main

main()
