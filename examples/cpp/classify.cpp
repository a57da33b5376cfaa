// Classifies one digit: reads 64 float32 pixels from standard input, and prints the ten scores.
#include <iomanip>
#include <iostream>

#include "crossnn.hpp"
#include "digits.h"

int main() try {
    crossnn::Session session(crossnn_model_digits);
    const auto pixels = session.input<float>();
    std::cin.exceptions(std::ios::failbit);
    std::cin.read(reinterpret_cast<char *>(pixels.data()), pixels.size() * sizeof(float));
    session.run();
    for (float score : session.output<float>()) std::cout << std::setprecision(9) << score << '\n';
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
