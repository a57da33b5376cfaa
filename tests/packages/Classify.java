import crossnn.digits_models.Model;
import java.nio.FloatBuffer;
import java.util.Arrays;

/** Prints the input's description, then the scores for the pixels on standard input. */
public class Classify {
    public static void main(String[] arguments) throws Exception {
        Model model = new Model("digits");
        Model.Tensor image = model.inputs.get(0);
        System.out.println(image.name + " " + image.type + " " + Arrays.toString(image.shape));
        image.buffer().put(System.in.readAllBytes());
        model.run();
        model.close();
        FloatBuffer scores = model.outputs.get(0).buffer().asFloatBuffer();
        while (scores.hasRemaining()) System.out.println(scores.get());
        try {
            model.run();
            System.exit(1);
        } catch (IllegalStateException closed) {
        }
    }
}
