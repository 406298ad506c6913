name: timedlearn
display_name: timedlearn
categories: ["Segmentation", "Annotation"]
contributions:
  commands:
    - id: timedlearn.segment
      title: Segment from strokes
      python_name: timedlearn.segmentation._napari:SegmentWidget
  widgets:
    - command: timedlearn.segment
      display_name: Segment from strokes
