// The two papers' results, by the rows and columns of our tables.
local make_table(columns, rows) = {
  [row]: { [columns[index]]: rows[row][index] for index in std.range(0, std.length(rows[row]) - 1) }
  for row in std.objectFields(rows)
};
local get_column_names(tests, names) = [test + ': ' + name for test in tests for name in names];
local main_columns = ['Macro F1', 'Accuracy', 'Rationale P', 'Rationale R', 'Rationale F1', 'Acc. Full', 'Acc. Part'];
local eraser_columns = ['Macro F1', 'IOU F1', 'Token F1'];

{
  // Glockner, Habernal and Gurevych (2020).
  rationales: {
    fever: make_table(main_columns, {
      Majority: [33.2, 49.6],
      Blackbox: [90.2, 90.2],
      Pipeline: [87.7, 87.8, 88.3, 87.7, 88.0, 78.1, 79.0],
      'Single U': [90.1, 90.1, 80.0, 79.4, 79.7, 72.2, 73.2],
      'Single S': [90.7, 90.7, 92.3, 91.6, 91.9, 83.9, 84.9],
      'Two U': [90.6, 90.6, 84.0, 83.5, 83.8, 76.5, 77.7],
      'Two S': [91.1, 91.1, 91.7, 91.1, 91.4, 83.9, 84.8],
    }),
    multirc: make_table(main_columns, {
      Majority: [36.3, 57.2],
      Blackbox: [67.3, 67.7],
      Pipeline: [63.3, 65.0, 66.7, 30.2, 41.6, 0.0, 44.8],
      'Single U': [65.2, 66.8, 34.6, 15.5, 21.4, 0.0, 23.3],
      'Single S': [67.4, 69.1, 74.3, 33.5, 46.1, 0.0, 54.0],
      'Two U': [66.7, 67.7, 44.4, 19.9, 27.5, 0.1, 31.2],
      'Two S': [65.5, 67.7, 65.8, 42.3, 51.4, 7.1, 55.7],
    }),
    movies: make_table(main_columns, {
      Majority: [33.3, 50.0],
      Blackbox: [90.1, 90.1],
      Pipeline: [86.0, 86.0, 87.9, 60.5, 71.7, 40.7, 82.4],
      'Single U': [53.3, 60.6, 50.1, 34.0, 40.4, 18.4, 37.4],
      'Single S': [85.6, 85.8, 86.9, 62.4, 72.6, 43.9, 81.4],
    }),
    word_overlap: { 'Word overlap': { 'Macro F1': 63.5 } },
    symmetric: make_table(['F1 SUPPORTS', 'F1 REFUTES', 'Macro F1'], {
      Blackbox: [67.8, 61.3, 64.5],
      'Single U': [68.1, 62.1, 65.1],
      'Single S': [71.1, 64.4, 67.8],
    }),
    precision: make_table(
      [gold + ', predicted ' + predicted for gold in ['True', 'False'] for predicted in ['True', 'False']],
      { 'Single U': [79.4, 62.3, 45.9, 36.2], 'Single S': [86.5, 78.2, 52.4, 80.3] },
    ),
    without_gold: make_table(get_column_names(['Gold removed'], ['Recall True', 'Recall False']), { Blackbox: [28.4, 81.8] }),
    movies_recall: make_table(['Recall NEG', 'Recall POS'], { 'Single U': [93, 32] }),
    subsets: make_table(['3/3', '2/3', '1/3', '0/3'], {
      Rows: [2314, 1114, 779, 641],
      'Word overlap: F1 True': [70.2, 61.4, 59.6, 48.6],
      'Word overlap: F1 False': [69.2, 29.0, 15.5, 9.1],
      'Word overlap: Macro F1': [69.7, 45.2, 37.5, 28.8],
      'Blackbox: F1 True': [91.7, 62.3, 42.3, 14.8],
      'Blackbox: F1 False': [94.9, 69.1, 45.5, 8.7],
      'Blackbox: Macro F1': [93.3, 65.7, 43.9, 11.8],
      'Blackbox: against all rows': [25.3, -2.3, -24.1, -56.2],
    }),
    fever_eraser: make_table(eraser_columns, {
      Pipeline: [87.7, 83.5, 81.2],
      'Single U': [90.1, 75.6, 73.7],
      'Single S': [90.7, 87.3, 85.1],
      'Two U': [90.6, 79.5, 77.5],
      'Two S': [91.1, 86.8, 84.6],
    }),
    multirc_eraser: make_table(eraser_columns, {
      Pipeline: [63.3, 41.6, 41.2],
      'Single U': [65.2, 21.4, 20.9],
      'Single S': [67.4, 46.1, 45.0],
      'Two U': [66.7, 27.5, 27.7],
      'Two S': [65.5, 51.4, 49.0],
    }),
    movies_eraser: make_table(eraser_columns, {
      Pipeline: [86.0, 7.5, 14.5],
      'Single U': [53.3, 3.2, 7.8],
      'Single S': [85.6, 7.0, 15.3],
    }),
    seeds: make_table(['Macro F1', 'Accuracy', 'Rationale P', 'Acc. Part'], {
      'Single U, seed 1': [69.4, 69.9, 53.1, 37.1],
      'Single U, seed 2': [60.9, 61.3, 0.0, 0.0],
      'Single U, seed 3': [65.5, 69.0, 50.7, 32.8],
      'Blackbox, seed 1': [67.9, 69.0],
      'Blackbox, seed 2': [68.6, 68.4],
      'Blackbox, seed 3': [65.4, 65.5],
    }),
    stability: make_table(['False', 'True'], { 'The shared sentence': [79.4, 96.8], 'The added sentence': [99.5, 51.3] }),
    fever_agreement: make_table(['Same label', 'Of those, same rationale'], { 'Single U and Single S': [93.8, 86] }),
    multirc_agreement: make_table(['Same label'], { 'Two U and Two S': [83.4] }),
    multirc_lengths: { 'MultiRC: Two U': { 'One sentence': 99.0 }, 'MultiRC: Two S': { Two: 51.4 } },
  },

  // Chen and Durrett (2021).
  alignment: {
    ablations: make_table(
      get_column_names(['SQuAD', 'addSent', 'addOneSent', 'NQ', 'NewsQA', 'BioASQ', 'TextbookQA'], ['Ans. in wh', 'F1']),
      {
        Alignment: [84.7, 84.5, 49.5, 50.5, 61.9, 62.8, 65.8, 61.5, 49.3, 48.1, 63.5, 53.4, 35.1, 38.4],
        'Local only': [85.8, 85.2, 45.0, 46.8, 58.9, 59.6, 65.9, 62.3, 48.9, 47.1, 62.5, 52.1, 31.9, 34.6],
        'From the node only': [84.7, 81.8, 49.5, 46.7, 61.9, 59.2, 65.8, 57.8, 49.3, 45.0, 63.5, 51.1, 35.1, 37.5],
        Reader: [null, 87.8, null, 39.2, null, 52.6, null, 59.4, null, 48.5, null, 52.4, null, 25.3],
      },
    ),
    triggers: make_table(get_column_names(['Alignment', 'Reader'], ['normal', 'trigger', 'drop']), {
      who: [84.7, 82.7, 2.0, 87.1, 78.5, 8.6],
      why: [75.1, 71.3, 3.8, 76.5, 59.7, 16.8],
      when: [88.4, 82.8, 5.6, 90.3, 80.9, 9.4],
      where: [83.6, 81.4, 2.2, 84.1, 75.8, 8.3],
    }),
    // The paper's "overall" on addSent fits none of the three protocols. It is listed in the F1 column for all rows.
    adversarial: make_table(['SQuAD: F1'] + get_column_names(['addSent', 'addOneSent'], ['F1', 'Adversarial F1']), {
      Reader: [87.8, 61.8, 39.2, 70.4, 52.6],
      Alignment: [84.7, 65.8, 47.1, 72.8, 60.1],
    }),
    coverage: {
      'addOneSent: Alignment': { 'F1 at 100%': 62.8 },
      'addOneSent: Reader': { 'F1 at 100%': 52.6 },
      'addOneSent: Entity constraint': { Answered: 60, 'F1 on those': 71.4 },
    },
  },
}
