"""Every model, with derived defaults"""

from handgrad import Lecture

OTHERS = ("linear", "logistic", "softmax", "perceptron", "cnn", "svm", "tree", "forest")
lecture = Lecture(main={"model": "mlp", "data": "moons"}, models={name: {} for name in OTHERS})
