; Light in a waveguide, in three dimensions.
; From step `from` to step `until`, the script asks for the work that `extra` names.
(define-param steps 100)
(define-param ranks 2)
(define-param extra "none")
(define-param rank 0)
(define-param from 0)
(define-param until 0)
(set! resolution 12)
(set! eps-averaging? false)
(set! geometry-lattice (make lattice (size (* 6 ranks) 5 5)))
(set! geometry (list (make block (center 0 0 0) (size infinity 1 1) (material (make medium (epsilon 12))))))
(set! pml-layers (list (make pml (thickness 0.5))))
(set! sources (list (make source (src (make continuous-src (frequency 0.2))) (component Ez) (center 0 0 0))))
(init-fields)

(define (energy-around x length)
  (electric-energy-in-box (volume (center x 0 0) (size length 2.5 2.5))))

(define (work-more)
  (case (string->symbol extra)
    ((diagnostics) (energy-around 0 (- (* 6 ranks) 1)))
    ; Meep gives rank 0 the part with the largest x.
    ((local_work) (energy-around (* 6 (- (/ ranks 2) (+ rank 0.5))) 5))))

(do ((step 0 (+ step 1))) ((= step steps))
  (if (and (= step from) (< from until)) (print "fault begins\n"))
  (if (and (= step until) (< from until)) (print "fault ends\n"))
  (meep-fields-step fields)
  (if (and (>= step from) (< step until)) (work-more))
  (print "step done\n"))
