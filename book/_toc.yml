format: jb-book
root: index
parts:
  - caption: The studies
    chapters:
      - file: background
      - glob: chapters/*
  - caption: Using the book
    chapters:
      - file: own-data
      - file: evidence
      - file: departures
      - file: credits
      - file: references
